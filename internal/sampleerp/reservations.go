package sampleerp

// createReservation holds no stock yet.
func (e *ERP) createReservation(r request) reply {
	var fields struct {
		Product   ID
		Quantity  int64
		Reference reference
	}
	if errorReply, ok := r.decodeBody(&fields); !ok {
		return errorReply
	}
	if findRecord(e.data.Products, fields.Product) == nil {
		return newForeignKeyReply("reservation", "product", fields.Product)
	}
	if fields.Quantity < 1 {
		return newRejectionReply("The quantity must be 1 or more")
	}
	reservation := Reservation{
		Record:  newRecord(e.data.Reservations, r.company),
		Product: fields.Product, Quantity: fields.Quantity, Reference: string(fields.Reference),
	}
	e.data.Reservations = append(e.data.Reservations, reservation)
	e.reservationsByReference.add(reservation.Reference, reservation.ID)
	return newCreatedReply(reservation.Record)
}

// assignReservation takes what stock is free. If that is too little it answers false, and keeps what it took.
func (e *ERP) assignReservation(r request) reply {
	reservation := findRecord(e.data.Reservations, r.id)
	if reservation == nil {
		return newNotFoundReply("Reservation")
	}
	if reservation.Cancelled {
		return newRejectionReply("The reservation is cancelled")
	}
	product := findRecord(e.data.Products, reservation.Product)
	allocated := min(reservation.Quantity-reservation.Assigned, product.Stock-product.Reserved)
	reservation.Assigned += allocated
	product.Reserved += allocated
	return newSuccessReply(reservation.Assigned == reservation.Quantity)
}

func (e *ERP) cancelReservation(r request) reply {
	reservation := findRecord(e.data.Reservations, r.id)
	if reservation == nil {
		return newNotFoundReply("Reservation")
	}
	if reservation.Cancelled {
		return newNotModifiedReply()
	}
	findRecord(e.data.Products, reservation.Product).Reserved -= reservation.Assigned
	reservation.Assigned, reservation.Cancelled = 0, true
	return newSuccessReply(true)
}

func (e *ERP) listReservations(r request) reply {
	return listRecords(r, filterByReference(r, e.data.Reservations, e.reservationsByReference), matchAll, func(r Reservation) object {
		return object{
			"id": r.ID.String(), "product": r.Product.String(), "reference": r.Reference,
			"quantity": r.Quantity, "assigned": r.Assigned, "cancelled": r.Cancelled,
		}
	})
}
