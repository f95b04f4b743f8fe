from pathlib import Path


def test_tags_are_given_changed_and_listed_by(earmark):
    earmark("claim a --vcpu 1 --tag env=prod --tag ticket=7 --user ada --project vision")
    earmark("claim b --vcpu 1 --tag env=test")
    assert earmark("tag a owner=me --remove ticket --json").json["tags"] == {"env": "prod", "owner": "me"}
    assert ["User", "ada"] in earmark("show a").rows
    for flags, found in [("--tag env", "ab"), ("--tag env=test", "b"), ("--user ada --project vision", "a")]:
        assert [row[0] for row in earmark(f"claims {flags}").rows[1:]] == list(found)
    assert "KEY=VALUE" in earmark("tag a bare", 2).err


def test_a_sheet_of_claims_can_have_tags(earmark):
    Path("claims.csv").write_text("name,vcpu,tags\na,1,env=prod; team=web\nb,1,\n")
    earmark("apply claims.csv")
    listed = earmark("claims --json").json["claims"]
    assert [claim["tags"] for claim in listed] == [{"env": "prod", "team": "web"}, {}]


def test_a_token_with_a_project_is_a_members(earmark):
    token = earmark("token create ada --project vision --ttl 30d --json").json
    assert (token["role"], token["project"]) == ("member", "vision")
    assert round(token["expires_at"] - token["created_at"]) == 30 * 24 * 3600
    assert ["ada", "member", "vision"] in [row[:3] for row in earmark("token list").rows]
    assert "project" in earmark("token create bob --role member", 2).err
