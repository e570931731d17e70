#!/bin/sh
# A pretend host: host.sh FOLDER FAULT VERSION VERB [SERVICE]. The files it leaves are the truth.
set -eu
cd "$1"
fault=$2 version=$3 verb=$4 service=${5:-app}
case $verb in
write)
    if [ "$(cat "$service.conf")" != "$version" ]; then
        echo "$version" >"$service.conf"
        echo written
    fi
    ;;
check)
    if [ "$fault" = check ]; then
        echo "No space left on device" >&2
        exit 1
    fi
    ;;
restart)
    touch "$service.restarting"
    if [ "$fault" = "$service" ]; then
        echo "Job for $service.service failed" >&2
        exit 1
    fi
    cp "$service.conf" "$service.loaded"
    rm "$service.restarting"
    ;;
hang) touch ../../hanging && sleep 60 ;;
finish) touch finished ;;
*) exit 2 ;;
esac
