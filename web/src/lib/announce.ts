/** Has a screen reader say what a key has chosen in a picture. One live region, in the shell, serves them all. */
export const ANNOUNCER = "announcer";

export const announce = (text = "") => document.getElementById(ANNOUNCER)?.replaceChildren(text);
