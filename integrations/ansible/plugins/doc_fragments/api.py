class ModuleDocFragment:
    DOCUMENTATION = """
options:
  url:
    description:
      - The server, or several replicas with commas between them.
      - The default is E(EARMARK_URL) on the machine that runs the module.
    type: str
    required: true
  token:
    description: A token that may make the change. The default is E(EARMARK_TOKEN).
    type: str
    required: true
  ca_file:
    description: The CA of the server's certificate. The default is E(EARMARK_CA_FILE).
    type: path
  timeout:
    description: How many seconds to wait for each answer.
    type: int
    default: 60
attributes:
  check_mode:
    description: The server judges the change as it would a real one, and keeps nothing.
    support: full
  diff_mode:
    description: Shows the fields that change.
    support: full
"""
