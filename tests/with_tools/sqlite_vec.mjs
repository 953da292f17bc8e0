// Runs SQL as an application with sqlite-vec does. better-sqlite3 is in defensive mode.
import { createRequire } from "node:module";

const require = createRequire(new URL("../../clients/js/", import.meta.url));
const db = new (require("better-sqlite3"))(process.argv[2]);
require("sqlite-vec").load(db);
db.exec(process.argv[3]);
