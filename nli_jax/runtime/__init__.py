"""Manages a process's surroundings: devices, hosts, storage, downloads, outputs and signals."""
