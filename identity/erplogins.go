package identity

import (
	"context"
	"time"

	"github.com/countersign-mcp/countersign/internal/keyfile"
	"github.com/countersign-mcp/countersign/ledger"
)

func erpLoginPurpose(person, erp string) string { return "erp login " + person + " " + erp }

// LinkERPLogin stores a person's own secrets for an ERP, encrypted, if accepted says that they work.
func (s *Service) LinkERPLogin(person ledger.Person, erp string, secrets map[string]string, accepted func() bool) error {
	// Otherwise this page would be a way to guess the ERP's passwords.
	if err := s.throttle(newBucket("erp login", person.ID, 10, time.Minute)); err != nil {
		return err
	}
	if !accepted() {
		return UserError("The ERP did not accept this login, or could not be reached.")
	}
	return s.ledger.SetERPLogin(person, erp, []byte(s.box.Seal(erpLoginPurpose(person.ID, erp), secrets)))
}

// GetERPLogin is nil if the person has linked none that can be read.
func (s *Service) GetERPLogin(person, erp string) (secrets map[string]string, err error) {
	encrypted, err := s.ledger.GetERPLogin(person, erp)
	if err != nil || !s.box.Open(erpLoginPurpose(person, erp), string(encrypted), &secrets) {
		return nil, err
	}
	return secrets, nil
}

// RenewERPToken lets renew replace an ERP's stored refresh token, while no other process does. ctx must have a deadline.
func RenewERPToken(ctx context.Context, store *ledger.Ledger, of ledger.TokenChain, renew func(stored string) (string, error)) error {
	box, err := keyfile.LoadBox(store.Dir(), KeyFile)
	if err != nil {
		return err
	}
	deadline, _ := ctx.Deadline()
	return store.WithLease(ctx, "renew "+of.Name(), 2*time.Until(deadline), func() error {
		encrypted, err := store.GetERPLogin(of.Person, of.Name())
		if err != nil {
			return err
		}
		purpose, stored := erpLoginPurpose(of.Person, of.Name()), ""
		box.Open(purpose, string(encrypted), &stored)
		next, err := renew(stored)
		if err != nil || next == stored {
			return err
		}
		return store.SetERPToken(of, []byte(box.Seal(purpose, next)))
	})
}
