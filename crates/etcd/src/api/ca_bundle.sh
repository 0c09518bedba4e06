# shellcheck shell=sh
# Prints the CAs that this host trusts, from the first of the places where distributions keep them.
for bundle in "${SSL_CERT_FILE:-}" /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt \
    /etc/ssl/ca-bundle.pem /etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem /etc/ssl/cert.pem; do
    if [ -s "$bundle" ]; then
        exec cat "$bundle"
    fi
done
echo "the host has no CA bundle with which to check the discovery service" >&2
exit 1
