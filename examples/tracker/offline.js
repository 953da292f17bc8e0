// The service worker. It loads the page from the network when it can, and otherwise from its own copy.
const FILES = ["/", "/app.js", "/livelite-worker.js", "/livelite.wasm"];
const keep = async () => (await caches.open("page")).addAll(FILES);

addEventListener("install", (event) => event.waitUntil(keep()));
addEventListener("fetch", (event) => {
  const { pathname } = new URL(event.request.url);
  if (!FILES.includes(pathname)) return;
  const fresh = fetch(event.request).then((answer) => (answer.ok ? answer : Promise.reject()));
  event.respondWith(fresh.catch(() => caches.match(pathname)));
  if (pathname === "/") event.waitUntil(keep().catch(() => {}));
});
