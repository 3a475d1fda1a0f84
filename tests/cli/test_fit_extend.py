import sparsefeed as sf

DRAFT = '[features.city]\nkind = "vocabulary"\nreserved = 1\n'


def test_extending_keeps_the_ids(run):
    run("fit a.toml a.csv -o a.spec", a_toml=DRAFT, a_csv="city\noslo\n")
    facts = run("fit a.spec b.csv --extend -o b.spec --json", b_csv="city\nlima\nlima\noslo\n").json()
    assert (facts["vocabularies"], facts["widths"]) == ({"city": 2}, {"city": 4})
    assert sf.Spec.load("b.spec").transform("b.csv")["city"].indices.tolist() == [3, 3, 1]


def test_only_what_was_learned_is_extended(run):
    run("fit a.toml a.csv -o b.toml", a_toml=DRAFT, a_csv="city\noslo\n")
    assert "no learned vocabulary" in run("fit b.toml a.csv --extend -o b.spec", 2).err
    assert "not learned yet" in run("fit a.toml a.csv --extend -o b.spec", 2).err
