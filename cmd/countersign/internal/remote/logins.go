package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/oauth2"
)

const oauthTimeout = 30 * time.Second

// logins is the file in the user's configuration folder.
type logins struct {
	Latest  string           `json:"latest"`
	Servers map[string]login `json:"servers"` // by endpoint
}

type login struct {
	ClientID     string    `json:"client_id"`
	TokenURL     string    `json:"token_url"`
	RevokeURL    string    `json:"revoke_url"`
	AccessToken  string    `json:"access_token"`
	RefreshToken string    `json:"refresh_token"`
	RefreshAt    time.Time `json:"refresh_at"`
}

func loginsPath() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "countersign", "logins.json"), err
}

// readLogins needs no lock, since the file is replaced whole.
func readLogins() (saved logins, _ error) {
	path, err := loginsPath()
	if err != nil {
		return saved, err
	}
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &saved)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return saved, fmt.Errorf("%s cannot be read: %w; delete it, and sign in again", path, err)
	}
	if saved.Servers == nil {
		saved.Servers = map[string]login{}
	}
	return saved, nil
}

// changeLogins lets one process at a time change the file.
func changeLogins(ctx context.Context, change func(*logins) error) error {
	path, err := loginsPath()
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return err
	}
	lock := flock.New(path + ".lock")
	ctx, cancel := context.WithTimeout(ctx, 2*oauthTimeout)
	defer cancel()
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return failf(Later, "waiting for %s: %v", lock.Path(), err)
	}
	defer lock.Close()
	saved, err := readLogins()
	if err != nil {
		return err
	}
	// The draft comes first, so that a folder that cannot be written costs no refresh token. Its mode is 0600.
	draft, err := os.CreateTemp(filepath.Dir(path), ".draft")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	if err := change(&saved); err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(draft).Encode(saved), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

// token reads the file each time, so that a host's long-lived process follows a login or a logout.
func (c *Client) token(ctx context.Context) (string, error) {
	if c.key != "" {
		return c.key, nil
	}
	saved, err := readLogins()
	if own := saved.Servers[c.endpoint]; err != nil || own.isFresh() {
		return own.AccessToken, err
	}
	var own login
	err = changeLogins(ctx, func(saved *logins) error {
		var existing bool
		own, existing = saved.Servers[c.endpoint]
		if !existing {
			return failf(SignedOut, "You are not signed in. %s", c.signInAdvice())
		}
		// Another process may have refreshed meanwhile, and using a refresh token twice can end the connection.
		if own.isFresh() {
			return nil
		}
		err := c.refresh(context.WithoutCancel(ctx), &own)
		saved.Servers[c.endpoint] = own
		return err
	})
	return own.AccessToken, err
}

func (l *login) isFresh() bool { return time.Now().Before(l.RefreshAt) }

func (l *login) oauth() *oauth2.Config {
	return &oauth2.Config{ClientID: l.ClientID, Endpoint: oauth2.Endpoint{TokenURL: l.TokenURL, AuthStyle: oauth2.AuthStyleInParams}}
}

// storeToken plans the next refresh well before the token ends, since a call that gets a 401 is not sent again.
func (l *login) storeToken(token *oauth2.Token) {
	l.AccessToken, l.RefreshToken, l.RefreshAt = token.AccessToken, token.RefreshToken, time.Now().Add(time.Until(token.Expiry)*3/4)
}

func oauthClient() *http.Client {
	return &http.Client{Timeout: oauthTimeout, CheckRedirect: noRedirects}
}

func (c *Client) refresh(ctx context.Context, own *login) error {
	token, err := own.oauth().TokenSource(context.WithValue(ctx, oauth2.HTTPClient, oauthClient()), &oauth2.Token{RefreshToken: own.RefreshToken}).Token()
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); own.RefreshToken == "" || ok && (refused.ErrorCode == "invalid_grant" || refused.ErrorCode == "invalid_client") {
		return failf(SignedOut, "Your connection has ended. %s", c.signInAdvice())
	} else if err != nil {
		return failf(Later, "your sign-in could not be renewed, so nothing was sent: %v", err)
	}
	own.storeToken(token)
	return nil
}
