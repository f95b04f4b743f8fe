"""The `earmark` command."""


def main() -> None:
    from earmark.cli.app import run

    run()
