#!/usr/bin/env bash
# Unpacks Odoo 19 Community into DIRECTORY on Debian 12, from Debian's packages alone. Run as root, after apt-get update.
# If the package cannot be downloaded, it writes the reason to DIRECTORY/unavailable and succeeds, and Odoo's tests skip.
# Usage: install.sh DIRECTORY
set -euo pipefail
mkdir -p "${1:?usage: install.sh DIRECTORY}"
cd "$1"
rm -rf apt root templates unavailable
mkdir -p apt/lists/partial apt/cache root

# odoo-19 is only in sid. A private apt state downloads that one architecture-independent package; nothing from sid is installed.
# shellcheck disable=SC2016 # apt expands $(REPO_URI)
archive_uri=$(apt-get indextargets --format '$(REPO_URI)' 'Release: bookworm' | sed -n 1p)
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg target=Packages] ${archive_uri:?apt has no index of bookworm} sid main" >apt/sources.list
apt_options=(-qq -o "Dir::Etc::sourcelist=$PWD/apt/sources.list" -o Dir::Etc::sourceparts=- -o "Dir::State::lists=$PWD/apt/lists"
  -o "Dir::Cache=$PWD/apt/cache" -o APT::Sandbox::User=root -o Acquire::Retries=3)
if ! (cd apt && apt-get "${apt_options[@]}" update && apt-get "${apt_options[@]}" download odoo-19); then
  echo "Odoo's tests are skipped: the package odoo-19 could not be downloaded from Debian sid." | tee unavailable >&2
  exit 0
fi
dpkg-deb --fsys-tarfile apt/odoo-19_*.deb | tar -x -C root --exclude='*.po' --exclude='*.pot' --exclude='./usr/lib/python3/dist-packages/addons'
rm -r apt

# Otherwise rendering a PDF requests fonts from the vendor.
sed -i 's|https://fonts.odoocdn.com|/nowhere|' root/usr/lib/python3/dist-packages/odoo/addons/web/static/fonts/fonts.scss

DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends postgresql wkhtmltopdf \
  python3-{asn1crypto,babel,cbor2,chardet,cryptography,dateutil,docutils,freezegun,geoip2,gevent,greenlet,idna,jinja2} \
  python3-{libsass,lxml,magic,markupsafe,num2words,ofxparse,openpyxl,openssl,passlib,pil,polib,psutil,psycopg2,pypdf2} \
  python3-{qrcode,reportlab,requests,rjsmin,serial,stdnum,tz,urllib3,usb,vobject,werkzeug,xlrd,xlsxwriter,xlwt,zeep} >/dev/null
