apiVersion: v2
name: earmark
description: Race-free placement for virtual machines and their GPUs, and a server for OpenStack's Placement API
type: application
version: 0.1.0
appVersion: "0.1.0"
