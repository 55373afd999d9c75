package audit

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

func TestCheckpointFileGrows(t *testing.T) {
	signer, entries, path := newSigner(t), newPayments(2), filepath.Join(t.TempDir(), "checkpoints.jsonl")
	testenv.RequireNoError(t, AppendCheckpoint(path, sign(t, signer, entries[:1])))
	testenv.RequireNoError(t, AppendCheckpoint(path, sign(t, signer, entries)))
	file, err := os.Open(path)
	testenv.RequireNoError(t, err)
	defer file.Close()
	if actual, err := ReadCheckpoints(file, signer.PublicKey); err != nil || len(actual) != 2 || actual[0].Size != 1 || actual[1].Size != 2 {
		t.Errorf("got %+v, %v", actual, err)
	}
}

func TestWebhookGetsTheCheckpointAndItsSecretIsInNoError(t *testing.T) {
	signer := newSigner(t)
	signed, received := sign(t, signer, newPayments(3)), make(chan []Checkpoint, 1)
	mux := http.NewServeMux()
	mux.HandleFunc("POST /secret", func(_ http.ResponseWriter, r *http.Request) {
		checkpoints, _ := ReadCheckpoints(r.Body, signer.PublicKey)
		received <- checkpoints
	})
	mux.Handle("/moved/secret", http.RedirectHandler("/secret", http.StatusTemporaryRedirect))
	server := httptest.NewServer(mux)
	defer server.Close()

	testenv.RequireNoError(t, PostCheckpoint(t.Context(), server.URL+"/secret", signed))
	if actual := <-received; len(actual) != 1 || actual[0].Size != 3 {
		t.Errorf("it got %+v", actual)
	}
	assertFailure(t, PostCheckpoint(t.Context(), server.URL+"/moved/secret", signed), "answered 307")
	server.Close()
	for _, webhook := range []string{server.URL + "/secret", server.URL + "/secret\n"} {
		if err := PostCheckpoint(t.Context(), webhook, signed); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v", err)
		}
	}
}
