"""`earmark card`."""


def test_a_card_is_cordoned_listed_and_brought_back(earmark):
    earmark("claim vm --gpu A100-20C --host h1")
    assert "[bold]fan" in earmark("card cordon h1 41:00.0 --reason '[bold]fan'").out
    [_, row] = earmark("card list --state cordoned").rows
    assert row == ["h1", "0000:41:00.0", "A100-40GB", "equal", "cordoned", "vm", "[bold]fan"]
    assert "Card 0000:41:00.0 is cordoned. [bold]fan" in earmark("host show h1").out
    assert earmark("card up h1 41:00.0 --json").json["state"] == "up"
    assert [card["host"] for card in earmark("card list --json").json["cards"]] == ["h1", "h2"]


def test_the_mode_of_an_empty_card_is_changed(earmark):
    earmark("card mode h2 0000:41:00.0 mig")
    assert earmark("card show h2 0000:41:00.0 --json").json["mode"] == "mig"


def test_a_host_is_added_with_a_model_as_nvidia_smi_names_it(earmark):
    added = earmark("host add h3 --vcpu 8 --gpu '2xNVIDIA H100 80GB HBM3' --json").json
    assert [card["model"] for card in added["cards"]] == ["H100-SXM"] * 2


def test_a_card_is_drained_to_the_card_beside_it(earmark):
    earmark("host add h3 --vcpu 8 --gpu 2xT4")
    earmark("claim vm --gpu T4-4Q")
    assert earmark("card drain h3 gpu0").rows[1] == ["1", "vm", "h3", "h3"]
    assert earmark("card show h3 gpu0 --json").json["state"] == "up"
    [migration] = earmark("card drain h3 gpu0 --exec true --json").json["migrations"]
    assert migration["outcome"] == "moved"
    cards = earmark("card list --host h3 --json").json["cards"]
    assert [(card["state"], card["claims"]) for card in cards] == [("cordoned", []), ("up", ["vm"])]
    assert earmark("host show h3 --json").json["state"] == "up"
