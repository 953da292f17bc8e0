// Takes the README's picture of `livelite demo`: node scripts/screenshot.mjs URL FILE [WIDTH] [dark]
import { execFileSync } from "node:child_process";

import { chromium } from "playwright-core";

const [url, path, width = 1440, colorScheme = "light"] = process.argv.slice(2);
const executablePath = execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath });
// Without motion, no row is caught on its way to another place.
const viewport = { width: Number(width), height: 700 };
const page = await browser.newPage({ viewport, colorScheme, reducedMotion: "reduce" });
await page.goto(url);
await page.waitForTimeout(15_000);
await page.screenshot({ path, fullPage: true });
await browser.close();
