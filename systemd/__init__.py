"""Templates of the unit, sysusers and udev files, which `shotloop systemd` fills in."""
