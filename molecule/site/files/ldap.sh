#!/bin/bash
# OpenLDAP and a mail relay that keeps what it gets, both with STARTTLS.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive
base=dc=lab,dc=example,dc=org

echo 'slapd slapd/no_configuration boolean true' | debconf-set-selections
apt-get update
apt-get install --yes --no-install-recommends openssl slapd python3-aiosmtpd
openssl req -x509 -newkey rsa:2048 -nodes -days 3650 -subj /CN=ldap \
    -addext subjectAltName=IP:10.77.0.3 -keyout /etc/ssl/site.key -out /etc/ssl/site.crt

cat >/etc/ldap/slapd.conf <<EOF
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/nis.schema
TLSCertificateFile /etc/ssl/site.crt
TLSCertificateKeyFile /etc/ssl/site.key
modulepath /usr/lib/ldap
moduleload back_mdb
database mdb
suffix $base
directory /var/lib/ldap
EOF

group() {
    printf 'dn: cn=%s,%s\nobjectClass: posixGroup\ngidNumber: %s\n%b\n' "$1" $base "$2" "${3-}"
}
user() {
    group "$1" "$2"
    printf 'dn: uid=%s,%s\nobjectClass: account\nobjectClass: posixAccount\ncn: %s\n' "$1" $base "$1"
    printf 'uidNumber: %s\ngidNumber: %s\nhomeDirectory: %s\nloginShell: /bin/bash\n\n' "$2" "$2" "$3"
}
mkdir -p /var/lib/ldap
{
    printf 'dn: %s\nobjectClass: domain\n\n' $base
    user ana 1500000001 /nfs/plain/ana
    user ben 3000000002 /nfs/auto/ben  # This uid does not fit in a signed 32-bit number.
    user cleo 1500000003 /nfs/plain/cleo
    user dev 1500000004 /nfs/auto/dev
    for number in $(seq 300); do
        group "project$number" $((1600000000 + number)) 'memberUid: ana\n'
    done
} | slapadd -q -f /etc/ldap/slapd.conf

serve() {
    printf '[Service]\nExecStart=%s\n[Install]\nWantedBy=multi-user.target\n' "$2" \
        >"/etc/systemd/system/$1.service"
    systemctl enable --now "$1"
}
serve directory '/usr/sbin/slapd -d 0 -f /etc/ldap/slapd.conf -h ldap:///'
serve relay "python3 -m aiosmtpd -n -l 0.0.0.0:25 --tlscert /etc/ssl/site.crt \
--tlskey /etc/ssl/site.key -c aiosmtpd.handlers.Mailbox /var/mail/sink"
