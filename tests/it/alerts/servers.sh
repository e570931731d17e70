# shellcheck shell=bash
# Run on a lab host with $address set: Postfix on ports 587 and 465, which needs TLS and a login,
# and a webhook over HTTPS on port 8443, which logs what it is sent.
: "${address:?}"
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=alerts \
  -addext "subjectAltName=IP:$address" -addext basicConstraints=CA:FALSE \
  -out /etc/ssl/alerts.crt -keyout /etc/ssl/alerts.key 2> /dev/null

# Postfix asks this for the verdict on a login, in Dovecot's protocol.
cat > /root/login <<'END'
printf 'VERSION\t1\t1\nMECH\tPLAIN\tplaintext\nSPID\t1\nCUID\t1\nDONE\n'
while read -r verb id rest; do
  [ "$verb" = AUTH ] || continue
  case $rest in
    *"resp=$(printf '\0confgap\0SECRET-mail' | base64)") printf 'OK\t%s\tuser=confgap\n' "$id" ;;
    *) printf 'FAIL\t%s\n' "$id" ;;
  esac
done
END
systemd-run -q socat TCP4-LISTEN:4190,bind=127.0.0.1,fork 'EXEC:bash /root/login'

postconf inet_interfaces=all inet_protocols=ipv4 mydestination=lab.test smtpd_peername_lookup=no \
  smtpd_tls_cert_file=/etc/ssl/alerts.crt smtpd_tls_key_file=/etc/ssl/alerts.key \
  smtpd_tls_security_level=encrypt smtpd_sasl_auth_enable=yes smtpd_sasl_type=dovecot \
  smtpd_sasl_path=inet:127.0.0.1:4190 smtpd_relay_restrictions=permit_sasl_authenticated,reject
append /etc/postfix/master.cf '587 inet n - n - - smtpd
465 inet n - n - - smtpd -o smtpd_tls_wrappermode=yes'

# The body is logged only when nginx has read it, which passing it on makes it do.
cat > /etc/nginx/conf.d/hook.conf <<'END'
log_format body escape=none '$request_body';
server {
  listen 8443 ssl;
  ssl_certificate /etc/ssl/alerts.crt;
  ssl_certificate_key /etc/ssl/alerts.key;
  location / { proxy_pass http://127.0.0.1:8080; access_log /var/log/hook.log body; }
}
END
site one
start postfix nginx
soon listens 465
