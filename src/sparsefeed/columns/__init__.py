"""Operations on columns in memory."""
