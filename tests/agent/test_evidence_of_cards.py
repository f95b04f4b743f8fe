"""The cards in a host's evidence, from which a Nova cloud's cards are declared."""

from tests.agent.fake_sysfs import A100


def test_only_a_host_with_no_record_of_its_cards_keeps_them_in_its_evidence(with_card):
    novas = with_card(A100, "sriov", settings={"evidence_only": True})
    (card,) = novas.admin.evidence("h1").cards
    assert (card.address, card.model, card.vfs) == (novas.gpu.address, "A100-40GB", tuple(novas.gpu.vfs))
    assert with_card(A100, name="h2").admin.evidence("h2").cards == ()
