// Drives the page in Chromium over its debugging pipe, as an operator would.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

const [url, profile, serverPid, pictures] = process.argv.slice(2);
const browser = spawn("chromium", [
  "--headless", "--no-sandbox", "--disable-gpu", "--remote-debugging-pipe", `--user-data-dir=${profile}`, "--no-first-run",
  "--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
], { stdio: ["ignore", "ignore", "ignore", "pipe", "pipe"] });
process.on("exit", () => browser.kill("SIGKILL"));

const pending = new Map();
let [serial, unread, sessionId, confirms] = [0, "", undefined, true];
const send = (method, params = {}) => new Promise((resolve) => {
  pending.set(++serial, resolve);
  browser.stdio[3].write(`${JSON.stringify({ id: serial, method, params, sessionId })}\0`);
});
browser.stdio[4].setEncoding("utf8").on("data", (data) => {
  const messages = (unread + data).split("\0");
  unread = messages.pop();
  for (const { id, result, method } of messages.map((text) => JSON.parse(text))) {
    if (method === "Page.javascriptDialogOpening") send("Page.handleJavaScriptDialog", { accept: confirms });
    pending.get(id)?.(result);
  }
});
const ask = async (expression) => (await send("Runtime.evaluate", { expression, returnByValue: true }))?.result.value;
async function until(expression) {
  for (const end = Date.now() + 90000; !(await ask(expression)); await sleep(50)) {
    assert(Date.now() < end, `${expression} stayed false of:\n${await ask("document.body.innerText")}`);
  }
}
const shows = (text) => `document.body.innerText.includes(${JSON.stringify(text)})`;
const card = (name) => `[...document.querySelectorAll("section")].find((s) => s.dataset.key === ${JSON.stringify(name)})`;
const holdfast = (...args) => execFileSync("holdfast", args, { encoding: "utf8", stdio: "pipe" });

const hostile = `<img src=x onerror="document.title='run'"> it's $(x)`;
({ sessionId } = await send("Target.attachToTarget", { ...(await send("Target.createTarget", { url: "about:blank" })), flatten: true }));
await send("Page.enable");
await send("Page.navigate", { url });
await until(`${shows("Live")} && ${shows("done 60")} && ${shows("last succeeded")}`);
assert.deepEqual(await ask(`[...document.querySelectorAll("#names .state")].slice(0, 4).map((s) => s.textContent)`), ["held", "kept", "unknown", "done"]);

for (const [width, scheme] of [[360, "light"], [360, "dark"], [1200, "dark"], [1200, "light"]]) {
  await send("Emulation.setDeviceMetricsOverride", { width, height: 900, deviceScaleFactor: 1, mobile: width < 500 });
  await send("Emulation.setEmulatedMedia", { features: [{ name: "prefers-color-scheme", value: scheme }] });
  await until(`getComputedStyle(document.body).color === "${scheme === "dark" ? "rgb(255, 255, 255)" : "rgb(0, 0, 0)"}"`);
  assert(await ask(`document.documentElement.scrollWidth <= ${width}`), `it is wider than ${width}`);
  if (pictures) fs.writeFileSync(`${pictures}/${width}-${scheme}.png`, (await send("Page.captureScreenshot")).data, "base64");
}

await ask(`getSelection().selectAllChildren(${card("deploy")}.querySelector(".name")); scrollTo(0, 100)`);
holdfast("acquire", "--ttl", "1h", "--owner", "</td><script>", hostile);
await until(`${shows(hostile)} && ${shows("</td><script>")}`);
assert.deepEqual(await ask("[document.title, getSelection().toString(), scrollY >= 100]"), ["Holdfast", "deploy", true]);

await ask(`document.querySelector("#pause").click()`);
execFileSync("sh", ["-c", `${await ask(`${card(hostile)}.querySelector("code").textContent`)}`.replace("break", "break --now")], { stdio: "pipe" });
await sleep(4500);
assert(await ask(`${shows("Paused")} && ${shows(hostile)}`), "it changed while paused");
holdfast("acquire", "--ttl", "1h", hostile);
await ask(`${card(hostile)}.querySelector(".danger").click()`);
await until(shows("did not go through"));
assert(!holdfast("status", hostile).includes("revoked"), "another holder than the one shown was revoked");
await ask(`document.querySelector("#pause").click()`);

confirms = false;
await ask(`${card("deploy")}.querySelector(".danger").click()`);
confirms = true;
await ask(`${card("invoice")}.querySelector(".danger").click()`);
await until(`!${card("invoice")}`);
assert(!holdfast("status", "deploy").includes("revoked"), "it did not wait for a confirmation");

await ask(`document.querySelector("[rel=next]").click()`);
await until(`location.search === "?page=2" && ${shows("gift-30")} && !${card("deploy")}`);
await ask(`document.querySelector("[name=q]").value = "GIFT-5"; document.querySelector("form").submit()`);
await until(`${shows("done 11")} && ${shows("Live")}`);
process.kill(Number(serverPid), "SIGKILL");
await until(`${shows("Stale")} && ${shows("gift-59")}`);
process.exit(0);
