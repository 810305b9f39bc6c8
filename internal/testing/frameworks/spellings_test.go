//go:build unix

package frameworks

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
)

// The code that is guarded, and another that tries to take its place in the name.
const (
	coupon = "Save"
	decoy  = "Other"
)

// A speller writes requests that some framework may read as a redemption of the coupon.
type speller struct {
	*rand.Rand
	method, path   string
	query, headers []string
	body           string
}

// often returns the usual choice most of the time, so that most requests have few oddities.
func (s *speller) often(usual string, odd ...string) string {
	if s.IntN(5) < 3 {
		return usual
	}
	return s.oneOf(odd...)
}

func (s *speller) oneOf(choices ...string) string { return choices[s.IntN(len(choices))] }

func spelling(random *rand.Rand) string {
	s := &speller{Rand: random, method: "POST"}
	switch s.IntN(8) {
	case 0, 1:
		s.spellPath("coupons/" + s.often(coupon, "%53ave", "SAVE", "Save%20", "+Save", "%20Save", "%2553ave", "Save%0A", "Save%2F", "Save%00"))
	case 2:
		s.spellPath("order")
		s.spellField([]string{"order", "code"})
	default:
		s.spellPath("redeem")
		s.spellField([]string{"code"})
	}
	if s.IntN(8) == 0 {
		s.method = s.oneOf("GET", "PUT", "HEAD", "OPTIONS", "post", "PATCH")
		s.query = append(s.query, s.oneOf("_method=POST", "_method=post", "x=1"))
		s.headers = append(s.headers, s.oneOf("X-HTTP-Method-Override: POST", "X: 1"))
	}
	return s.String()
}

func (s *speller) String() string {
	s.Shuffle(len(s.query), func(i, j int) { s.query[i], s.query[j] = s.query[j], s.query[i] })
	target := strings.TrimSuffix(s.path+"?"+strings.Join(s.query, s.often("&", "&", ";", "&&", "&;", "#&")), "?")
	framing, body := fmt.Sprint("Content-Length: ", len(s.body)), s.body
	if body != "" && s.IntN(10) == 0 {
		framing, body = "Transfer-Encoding: chunked", fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(body), body)
	}
	return fmt.Sprintf("%s %s HTTP/1.1\r\nHost: shop.example\r\nConnection: close\r\n%s\r\n\r\n%s", s.method, target, strings.Join(append(s.headers, framing), "\r\n"), body)
}

func (s *speller) spellPath(path string) {
	first := fmt.Sprintf("%x", path[0])
	path = s.often(path, strings.ToUpper(path), "%"+first+path[1:], "%25"+first+path[1:], strings.Replace(path, "/", s.oneOf("//", "%2F", `\`, "/./", "%5C"), 1), path[:2]+"%09"+path[2:])
	before := s.often("/", "//", "///", "/./", "/x/../", "/x/%2e%2e/", "/%2F", `/\`, "/%5C", "/index.php/", "/x/index.php/", "/index.php", "//host/", "/;x/", "/%20",
		"http://shop.example/", "/x/..%2F", "/coupons/Other/index.php/", "/x/", "/coupons/Other/../../")
	if before == "/x/" {
		s.headers = append(s.headers, s.oneOf("SCRIPT_NAME: /x", "X-Original-URL: /"+path, "X-Forwarded-Prefix: /x"))
	}
	s.path = before + path + s.often("", "/", "//", ".json", ".html", ".x", ".x/", ".", "/.", "/x/..", ";x", ";x=1/", "%20", "%0A", "%00", "%2F", "%2Ejson", "#x", "%23x", "%3Fx", ".json.x", "/index.php", `\`)
}

func (s *speller) spellField(keys []string) {
	inBody := s.IntN(4) > 0
	switch s.IntN(4) {
	case 0:
	case 1:
		s.headers = append(s.headers, "Cookie: "+plainKey(keys)+"="+decoy)
	default:
		s.query = append(s.query, plainKey(keys)+"="+decoy)
	}
	if !inBody {
		s.query = append(s.query, s.pair(keys))
		if s.IntN(2) == 0 {
			s.headers, s.body = append(s.headers, "Content-Type: application/x-www-form-urlencoded"), plainKey(keys)+"="+decoy
		}
		return
	}
	contentType := []func([]string) string{s.spellForm, s.spellJSON, s.spellParts}[s.IntN(3)](keys)
	if s.IntN(6) == 0 {
		charset := s.oneOf("utf-16le", "UTF-16", `"utf-16be"`, "utf-7", "cp037", "latin1", "utf-8")
		contentType += s.oneOf("; charset=", ";CHARSET=", "; charset=utf-8; charset=", "; charset*=utf-8''") + charset
		s.body = encode(s.body, charset)
	}
	if contentType != "" {
		s.headers = append(s.headers, "Content-Type: "+contentType)
	}
	if s.IntN(20) == 0 {
		var packed bytes.Buffer
		writer := gzip.NewWriter(&packed)
		_, _ = writer.Write([]byte(s.body))
		_ = writer.Close()
		s.headers, s.body = append(s.headers, "Content-Encoding: gzip"), packed.String()
	}
}

func encode(text, charset string) string {
	format := map[string]string{"utf-16le": "%c\x00", "UTF-16": "%c\x00", `"utf-16be"`: "\x00%c"}[charset]
	if charset == "utf-7" {
		return strings.ReplaceAll(text, "code", "+AGM-ode")
	} else if format == "" {
		return text
	}
	var encoded strings.Builder
	for _, c := range text {
		fmt.Fprintf(&encoded, format, c)
	}
	return encoded.String()
}

func plainKey(keys []string) string {
	return strings.Join(keys, "[") + strings.Repeat("]", len(keys)-1)
}

func (s *speller) key(keys []string) string {
	key := plainKey(keys)
	return s.often(key, "["+keys[0]+"]"+key[len(keys[0]):], "["+key, key+"]", "]"+key, "[["+key+"]]", "[]"+key, key+"[", key+"[]", key+"[0]", " "+key, key+" ", key+"\x00x",
		strings.ToUpper(key), strings.Join(keys, "."), strings.Join(keys, "]["), strings.Join(keys, "["), strings.Join(keys, "]"), strings.Join(keys, "[[")+"]]", key+"x", "\ufeff"+key)
}

func (s *speller) value() string {
	return s.often(coupon, "SAVE", " Save", "Save\n", "Save\t", "\u00a0Save", "Save\x00")
}

func (s *speller) pair(keys []string) string {
	key := url.QueryEscape(s.key(keys))
	key = s.often(key, strings.NewReplacer("%5B", "[", "%5D", "]").Replace(key), strings.Replace(key, "c", "%63", 1), strings.Replace(key, "c", "%u0063", 1), "?"+key)
	return key + "=" + url.QueryEscape(s.value())
}

func (s *speller) spellForm(keys []string) (contentType string) {
	other := plainKey(keys) + "=" + decoy
	s.body = s.often("", other+"&", other+";", other+"; ", other+"& ", "x=%zz&", "\ufeff", "&", strings.Repeat("x=1&", 900)) + s.pair(keys) + s.often("", "&"+other, ";"+other, "\x00", "\r\n", "&x[=1")
	const form = "application/x-www-form-urlencoded"
	return s.often(form, "", strings.ToUpper(form), form+",x", form+" x", form+";", "text/plain", "application/x-url-encoded", "multipart/form-data", form+"; x=json", form+"+json")
}

func (s *speller) spellJSON(keys []string) (contentType string) {
	member := func(key, value string) string { return fmt.Sprintf(`"%s":%s`, key, value) }
	value := s.often(`"Save"`, `"\u0053ave"`, `" Save"`, `["Save"]`, `"Save\n"`, `'Save'`, `"\Save"`)
	s.body = member(s.often("code", `\u0063ode`, "Code", `\code`, "[code]"), value)
	s.body = s.often("", `"code":"Other",`, `"x":NaN,`, `/* x */`, `"x":{"code":"Other"},`, `"x":"&code=Other&",`) + s.body + s.often("", `,"code":"Other"`, ",", `,"x":1e999`)
	if len(keys) == 2 {
		s.body = s.often(member("order", "{"+s.body+"}"), s.body, member("order.code", value), member("order[code]", value), `"order":{"code":"Other"},`+member("order", "{"+s.body+"}"))
	}
	s.body = s.often("", "\ufeff", " \n", "/* x */", "// x\n") + "{" + s.body + "}" + s.often("", "\n", "x", "{}", "\x00")
	if s.IntN(12) == 0 {
		s.body = encode(s.body, s.oneOf("utf-16le", `"utf-16be"`))
	}
	return s.often("application/json", "", "text/plain", "APPLICATION/JSON", "application/vnd.api+json", "text/x-json", "application/jsonrequest", "text/plain; x=/json", "application/x-www-form-urlencoded")
}

func (s *speller) spellParts(keys []string) (contentType string) {
	key, end := s.key(keys), s.often("\r\n", "\r\n", "\r\n", "\n")
	disposition := s.often(`Content-Disposition: form-data; name="KEY"`,
		`content-disposition:form-data;name=KEY`, `Content-Disposition: form-data; name='KEY'`, `Content-Disposition: form-data; name="x"; name="KEY"`,
		`Content-Disposition: form-data; name="KEY"; name="x"`, `Content-Disposition: form-data; name*=utf-8''KEY`, `Content-Disposition: attachment; name="KEY"`,
		`Content-Disposition: form-data; NAME="KEY"`, `Content-Disposition: form-data; name="\KEY"`, "Content-Disposition: form-data;\r\n name=\"KEY\"", `Content-ID: KEY`,
		`Content-Disposition: form-data; name="KEY"; filename=""`, `Content-Disposition: form-data; name = "KEY"`, `Content-Disposition: form-data; name=" KEY"`,
		"Content-Disposition: form-data; name=\"x\"\r\nContent-Disposition: form-data; name=\"KEY\"", `Content-Disposition: form-data; name="%63ode"`,
		"Content-Disposition: form-data; name=\"\"\r\nContent-ID: KEY", `Content-Disposition: form-data; name="KEY"x`)
	content := s.often(end+s.value(), "Content-Transfer-Encoding: base64"+end+end+"U2F2ZQ==", "Content-Transfer-Encoding: quoted-printable"+end+end+"=53ave",
		"Content-Type: text/plain; charset=utf-16le"+end+end+encode(coupon, "utf-16le"), "Content-Type: text/plain; charset=utf-7"+end+end+"+AFM-ave")
	other := `--B` + end + `Content-Disposition: form-data; name="` + plainKey(keys) + `"` + end + end + decoy + end
	s.body = s.often("", other, "preamble"+end, other+"--B--"+end) + s.often("--B", "--B", "--B ", "x--B") + end + strings.Replace(disposition, "KEY", key, 1) + end + content + end +
		s.often("", other) + s.often("--B--"+end, "--B--", "", "--B"+end)
	return s.often("multipart/form-data; boundary=B", `multipart/form-data; boundary="B"`, "multipart/mixed; boundary=B", "multipart/related; boundary=B", "multipart/form-data; BOUNDARY=B",
		"multipart/form-data; boundary=X; boundary=B", "multipart/form-data; boundary=B; boundary=X", "multipart/form-data; xboundary=B; boundary=X", "multipart/form-data, boundary=B", "multipart/form-data; boundary=B,X")
}

// graphQLSpelling writes a call of the mutation.
func graphQLSpelling(random *rand.Rand) string {
	s := &speller{Rand: random, method: "POST", path: "/graphql"}
	argument := s.oneOf(`"Save"`, `"\u0053ave"`, `"""Save"""`, "\"\"\"\n  Save\n\"\"\"", `"\u{53}ave"`, "$c", "$c", "$c")
	call := s.often("", "a:", `other(code:"Other") `, `a:redeem(code:"Other") b:`, "#x\n", ",") + "redeem(code:" + argument + ")"
	head, fragment := "", ""
	if argument == "$c" {
		head = s.oneOf("($c:String)", `($c:String="Save")`, `($c:String="Other")`)
	}
	switch s.IntN(4) {
	case 0:
		call = "...on Mutation{" + call + "}"
	case 1:
		call, fragment = "...F", " fragment F on Mutation{"+call+"}"
	}
	query := s.often("", `mutation N{redeem(code:"Other")} `, "query N{cart} ", "\ufeff") + "mutation M" + head + "{" + call + "}" + fragment
	variables := s.oneOf(`{"c":"Save","code":"Other"}`, `{"code":"Other"}`, `{"c":"Other","c":"Save"}`, `"{\"c\":\"Save\"}"`, "null")
	operation := fmt.Sprintf(`{"query":%+q,"variables":%s,"operationName":%s}`, query, variables, s.often(`"M"`, "null"))
	switch s.IntN(5) {
	case 0:
		s.method, s.query = s.oneOf("GET", "POST"), []string{"query=" + url.QueryEscape(query), s.oneOf("variables[c]=Save", "variables="+url.QueryEscape(variables)), "operationName=M"}
		return s.String()
	case 1:
		s.body = `[{"query":"{cart}"},` + operation + "]"
	default:
		s.body, s.query = operation, []string{s.often("x=1", "query={cart}", "operationName=N", "variables[c]=Other")}
	}
	s.headers = []string{"Content-Type: application/json"}
	return s.String()
}
