"""What a process needs around it: devices, hosts, folders, downloads and progress bars."""
