package identity

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
)

func TestAddressThatIsNotPublicIsNeverDialled(t *testing.T) {
	for address := range strings.FieldsSeq(`0.0.0.0 0.1.2.3 127.0.0.1 127.9.9.9 10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 169.254.0.1 100.64.0.1
		192.0.0.8 198.18.0.1 203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 fe80::1 fe80::1%eth0 fd00::1 fec0::1 ff02::1 2001:db8::1
		::ffff:127.0.0.1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1::1 2001::a00:1`) {
		n := &fakeNetwork{names: map[string][]string{"alone.example": {address}, "among.example": {publicAddress, address}}}
		for _, host := range []string{"alone.example", "among.example", net.JoinHostPort(strings.ReplaceAll(address, "%", "%25"), "443")} {
			response, err := n.client().Get("https://" + host + "/client")
			if err == nil {
				response.Body.Close()
			}
			assertEqual(t, address+" as "+host, errors.Is(err, errNotPublic), true)
		}
		assertEqual(t, "dials for "+address, len(n.dialled), 0)
	}
}

func TestAddressesThatWereCheckedAreTheOnesDialled(t *testing.T) {
	n := &fakeNetwork{names: map[string][]string{"example.com": {"2a00::1", "::ffff:" + publicAddress}}}
	response, err := n.client().Get(site + "/client")
	if err == nil {
		response.Body.Close()
	}
	assertEqual(t, "dials", fmt.Sprint(n.dialled), "[[2a00::1]:443 "+publicAddress+":443]")
}

func TestNeitherARedirectNorAKeySetLeadsInside(t *testing.T) {
	r := newFixture(t)
	n := r.online()
	n.names["inside.example"] = []string{"10.0.0.1"}
	assertEqual(t, "a private host", r.authorize("https://inside.example/client", callback).Error, "invalid_client")
	for _, target := range []string{"https://inside.example/client", n.serve("/moved", text(newDocument("/client", "")))} {
		id := n.serve("/client", http.RedirectHandler(target, http.StatusFound).ServeHTTP)
		assertEqual(t, "a redirect to "+target, r.authorize(id, callback).Error, "invalid_client")
	}
	key := newSigningKey(t, "one")
	n.serve("/moved", text(key.set()))
	for i, keys := range []string{"https://inside.example/keys", n.serve("/keys", http.RedirectHandler("/moved", http.StatusFound).ServeHTTP)} {
		id := n.publish(fmt.Sprint("/signing", i), `,"token_endpoint_auth_method":"private_key_jwt","jwks_uri":"`+keys+`"`)
		assertEqual(t, "keys at "+keys, r.connect(id, key.assert(id)...).Error, "invalid_client")
	}
	assertEqual(t, "redirects followed", n.getHitCount("/moved"), 0)
	for _, address := range n.dialled {
		assertEqual(t, "dialled", address, publicAddress+":443")
	}
}
