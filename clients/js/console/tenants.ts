/** The choice of a tenant. A page is about one tenant for good, and the form only leads to another page. */

import { base, get, signIn } from "./access.js";
import { find, h, nameDatabase, onSubmit, showState } from "./dom.js";

interface Tenant {
  name: string;
  open: boolean;
}

export async function offerTenants(current: string | null): Promise<void> {
  const [root, form] = [current === null ? "" : "../../", find<HTMLFormElement>("#tenant")];
  const input = find<HTMLInputElement>("input", form);
  const addressOf = (name: string): string => `${base}${root}t/${name}/`;
  const list = async (): Promise<Tenant[]> => {
    const { tenants = [] }: { tenants?: Tenant[] } = await get(`${root}v1/tenants?all=true`)
      .then((response) => response.json())
      .catch(() => ({}));
    find("datalist", form).replaceChildren(...tenants.map(({ name }) => h("option", { value: name })));
    return tenants;
  };
  form.hidden = false;
  input.addEventListener("focus", () => void list());
  onSubmit(form, () => location.assign(addressOf(input.value)));
  if (current !== null) {
    // A name that has not been opened must not stand beside the rows of another tenant.
    find("main").addEventListener("focusin", () => form.reset());
    return nameDatabase(current);
  }

  for (const part of ["#add", "nav", "main"]) find(part).remove();
  await signIn("v1/tenants");
  showState("choose a tenant", "faint");
  const links = (await list()).map(({ name, open }) =>
    h(
      "li",
      {},
      h("a", { href: addressOf(name) }, name),
      h("span", { className: "faint" }, open ? " open" : ""),
    ),
  );
  const lead = links.length > 0 ? "These tenants have a file." : "No tenant has a file.";
  document.body.append(
    h("section", { id: "tenants", className: "panel" }, h("p", {}, lead), h("ul", {}, ...links)),
  );
}
