name: cron-jobs
description: For baselines, the system's and each user's cron jobs

state:
  severity: medium
  files:
    - paths: [/etc/crontab, /etc/cron.d, /etc/anacrontab, /etc/crontabs, /var/spool/cron]
      syntax: crontab
    - paths: [/etc/cron.hourly, /etc/cron.daily, /etc/cron.weekly, /etc/cron.monthly, /etc/cron.yearly, /etc/periodic]
      syntax: script
  # The queue of `at`, and the stamps that cron itself writes.
  except: [/var/spool/cron/atjobs*, /var/spool/cron/atspool*, /var/spool/cron/lastrun*, "*/cron.update"]
