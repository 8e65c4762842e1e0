"""Clients of the services that a pipeline runs on, each with one protocol for Google Cloud and for this machine."""
