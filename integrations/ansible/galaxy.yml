namespace: earmark
name: fleet
version: 0.1.0
readme: README.md
authors: [The Earmark project]
description: Manage an Earmark fleet's hosts, groups, projects, claims and tokens, and install its agent.
tags: [cloud, infrastructure, gpu]
build_ignore: [ruff.toml, "*.pyc"]
