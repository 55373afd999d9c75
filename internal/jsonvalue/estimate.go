package jsonvalue

// Approximate heap sizes of what Decode builds. A map with any entry has a header and a group of eight slots.
const (
	objectBytes = 336
	arrayBytes  = 24
	valueBytes  = 64
)

// EstimateTreeBytes estimates the heap that Decode's result for data holds, apart from the bytes of its strings
// and numbers. It does not allocate, and does not validate data.
func EstimateTreeBytes(data []byte) (total int64) {
	inString := false
	for index := 0; index < len(data); index++ {
		switch char := data[index]; {
		case char == '"':
			inString = !inString
		case inString:
			if char == '\\' {
				index++
			}
		case char == ',':
			total += valueBytes
		case char == '{':
			total += objectBytes + valueBytes
		case char == '[':
			total += arrayBytes + valueBytes
		}
	}
	return total
}
