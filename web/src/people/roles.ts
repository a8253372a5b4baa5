import type { Schemas } from "../api/client";

export type Role = Schemas["UserView"]["role"];

export const ROLES: Record<Role, string> = {
  admin: "An admin may do everything, with other people's runs and accounts too.",
  member: "A member runs their own code, and is trusted as with a shell on the server.",
  guest: "A guest adds data and trains the built-in networks, but runs no code.",
  viewer: "A viewer only looks.",
};
