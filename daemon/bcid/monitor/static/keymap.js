// What the keys mean. Letters are commands or text by the configuration alone, never by what is in hand.

const DIGITS = [..."123456789"];

/** Whether an item can have more options than there are number keys. Only P300 has more options than classes. */
export const isSpeller = ({ paradigm, classes }) => paradigm === "p300" || classes.length > DIGITS.length;

/** Each option that gets a button, with its number key if it has one. */
export function buttonsOf({ options }, status) {
  if (options.length > DIGITS.length) return [];
  // Where names are typed, the 1 of "12" must not choose the first option.
  if (isSpeller(status) && options.some((name) => /^\d/.test(name))) return options.map((name) => ({ name }));
  const free = DIGITS.filter((digit) => !options.includes(digit));
  return options.map((name) => ({ name, key: /^\d$/.test(name) ? name : free.shift() }));
}

/** As typed, unless only its case or padding keeps it from being one option. */
export function typedOption(text, { options }) {
  const alike = options.filter((option) => option.toLowerCase() === text.trim().toLowerCase());
  return options.includes(text) || alike.length !== 1 ? text : alike[0];
}
