package identity

import (
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestStoredAndSealedValuesKeepTheirFormat(t *testing.T) {
	testenv.CheckJSONRoundTrip[authorizationCodeData](t, `{"Connection":{"ID":"con_1","Person":"per_1","ClientID":"cli_1","ClientName":"Agent","AllOrgs":true,
"Org":"acme","Scopes":["erp.read"],"Audience":"https://mcp.example.com/mcp",
"Created":"2027-01-05T09:30:00Z","Expires":"2027-04-05T09:30:00Z","Revoked":"2027-02-05T09:30:00Z"},"Redirect":"http://localhost/callback","Challenge":"c"}`)
	testenv.CheckJSONRoundTrip[upstream](t, `{"RefreshToken":"r","Sub":"s","Scopes":["openid"]}`)
	testenv.CheckJSONRoundTrip[oauthClient](t, `{"client_id":"cli_1","client_name":"Agent","redirect_uris":["http://localhost/callback"],
"token_endpoint_auth_method":"client_secret_basic","secret_hash":"AQI="}`)
	testenv.CheckJSONRoundTrip[Consent](t, `{"ClientID":"cli_1","ClientName":"Agent","VouchedBy":"example.com","Redirect":"http://localhost/callback",
"State":"s","Challenge":"c","Scopes":["erp.read"],"Asked":"2027-01-05T09:30:00Z"}`)
	testenv.CheckJSONRoundTrip[attempt](t, `{"Next":"/","Afresh":true,"Consent":true,"State":"s","Nonce":"n","Verifier":"v","Started":"2027-01-05T09:30:00Z"}`)
}
