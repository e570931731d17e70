name: app
unit: app.service
files: [/etc/app/*.conf]
