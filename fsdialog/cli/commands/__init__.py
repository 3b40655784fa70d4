"""The commands, by topic. Each module adds its commands to its click `group`."""
