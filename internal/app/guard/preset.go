package guard

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"net/http"
	"strings"
	"time"

	"github.com/holdfast-lock/holdfast/internal/http/problem"
)

// wooCommerceRoutes is every way in which WooCommerce places or pays an order.
var wooCommerceRoutes = []struct {
	route    string
	rest     bool // the Store API's clients read the answer
	mentions string
	script   bool // the classic checkout's script reads the answer
}{
	{route: "POST /?wc-ajax=checkout", script: true},
	{route: "POST /admin-ajax.php?action=woocommerce_checkout", script: true},
	// These two run under any method, but only with a nonce, which no page view has.
	{route: "/?wc-ajax=checkout&woocommerce-process-checkout-nonce", script: true},
	{route: "/?wc-ajax=checkout&_wpnonce", script: true},
	{route: "/admin-ajax.php?action=woocommerce_checkout&woocommerce-process-checkout-nonce", script: true},
	{route: "/admin-ajax.php?action=woocommerce_checkout&_wpnonce", script: true},

	{route: "POST /?woocommerce_checkout_place_order"},
	{route: "POST /?woocommerce_checkout_update_totals"},
	{route: "POST /?woocommerce_pay"},

	{route: "POST /wc/store/checkout", rest: true},
	{route: "POST /wc/agentic/complete", rest: true},
	{route: "POST /wc/store/batch", rest: true, mentions: "checkout"},
	{route: "POST /batch/v1", rest: true, mentions: "checkout"},
}

// presetRoutes returns the routes of the preset that c names. Its other keys apply to them all.
func presetRoutes(c RouteConfig) (routes []*route, _ error) {
	switch c.Preset = word(c.Preset); {
	case c.Preset != "woocommerce":
		return nil, fmt.Errorf("there is no preset %q: write woocommerce", c.Preset)
	case c.Route != "":
		return nil, errors.New("a preset has routes of its own: give any other route its own entry")
	case c.Once != nil || c.Idempotency != nil:
		return nil, errors.New("a preset takes a plain lock, so it cannot have once or idempotency")
	case c.Name == "" && len(c.Names) == 0:
		c.Name = "checkout"
	}
	// Below the 60 s after which proxies commonly give up.
	c.Wait, c.OtherMethods = cmp.Or(c.Wait, new(Duration(20*time.Second))), cmp.Or(c.OtherMethods, passOthers)
	for _, way := range wooCommerceRoutes {
		c.Route = way.route
		r, err := newRoute(c)
		if err != nil {
			return nil, err
		}
		// WordPress may be in any directory, and has many addresses for each route of its REST API.
		r.loose, r.mentions = len(r.path) > 0, way.mentions
		if way.rest {
			r.answer = answerStoreAPI
		} else if way.script {
			r.answer = answerCheckoutScript
		}
		routes = append(routes, r)
	}
	return routes, nil
}

// answerCheckoutScript has status 200, since the script shows no message with any other.
func answerCheckoutScript(w http.ResponseWriter, p *problem.Problem) {
	answer, _ := json.Marshal(struct {
		Result   string `json:"result"`
		Messages string `json:"messages"`
		Refresh  bool   `json:"refresh"`
		Reload   bool   `json:"reload"`
	}{Result: "failure", Messages: `<ul class="woocommerce-error" role="alert"><li>` + html.EscapeString(checkoutMessage(p)) + "</li></ul>"}) // every field has a JSON form
	writeWhole(w, http.StatusOK, jsonType, answer)
}

func answerStoreAPI(w http.ResponseWriter, p *problem.Problem) {
	type data struct {
		Status int `json:"status"`
	}
	answer, _ := json.Marshal(struct {
		Code    string `json:"code"`
		Message string `json:"message"`
		Data    data   `json:"data"`
	}{"holdfast_" + strings.ReplaceAll(p.Code, "-", "_"), html.EscapeString(checkoutMessage(p)), data{p.Status}}) // as above
	writeWhole(w, p.Status, jsonType, answer)
}

func checkoutMessage(p *problem.Problem) string {
	switch p.Kind {
	case problem.Upstream, problem.UpstreamTimedOut:
		return "We could not confirm your order. Please check your email or your account before you try again."
	case problem.TooFrequent, problem.Overloaded, problem.Unavailable:
		return "The checkout is busy, and your order was not placed. Please try again in a moment."
	case problem.Blocked:
		return fmt.Sprintf("The checkout is waiting for an earlier order, and yours was not placed. Please try again in %d seconds.", p.Lasts/time.Second+1)
	default:
		return "Your order was not placed: " + p.Detail + "."
	}
}
