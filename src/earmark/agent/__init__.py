"""The host agent and the libvirt hook. docs/agent.md is their manual.

`drivers` find cards and make devices, and `hardware` joins them into one survey. `loop` follows the
server's orders, and `hook` acts as libvirt starts and stops domains. The two are separate processes that
share the `state` and its lock. Both decide on what an `Environment` gives them, so that a test can
replace the clock, the server, libvirt and the cards.

Nothing here imports numpy or SQLAlchemy: an agent idles on every host, and a hook delays every start.
"""
