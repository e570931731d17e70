name: units
description: For baselines, the enabled and masked units, and the unit files under /etc

state:
  files:
    # Enabling or masking a unit makes a link, and so does adding a service to a runlevel of OpenRC.
    - paths: [/etc/systemd/system, /etc/systemd/user, /etc/runlevels]
      syntax: link
    # `systemctl set-property` writes into the third, and `portablectl attach` into the fourth.
    - paths: [/etc/systemd/system, /etc/systemd/user, /etc/systemd/system.control, /etc/systemd/system.attached]
      syntax: unit
  except:
    # The probe `timers` has these.
    - "*.timer"
    - "*.timer.d/*"
    # snapd makes one for each revision that it fetches.
    - "*/snap-*.mount"
    - "*/var-lib-snapd-snap-*.mount"
