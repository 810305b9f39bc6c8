// Package frameworks tests the guard in front of real web frameworks.
//
// Each application in testdata has the same actions. POST /redeem, /order and /coupons/CODE
// answer "saw" and the code as the framework read it. POST /spend redeems a code that is good
// for one use, and races.
package frameworks
