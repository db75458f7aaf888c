// Numbers, times and sizes in words.

import { now } from "./api.js";

const numbers = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const dates = (options) => {
  const format = new Intl.DateTimeFormat("en", { hourCycle: "h23", ...options });
  return (at) => format.format(new Date(at));
};
const MINUTE = { hour: "2-digit", minute: "2-digit" };
const DAY = { month: "short", day: "numeric" };

export const number = (value) => numbers.format(value);
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (part, whole) => `${whole ? Math.round((100 * part) / whole) : 0}%`;
export const capital = (text) => text.replace(/^[a-z]+(?=[ ,]|$)/, (word) => word[0].toUpperCase() + word.slice(1));

export const minute = dates(MINUTE);
export const day = dates(DAY);
export const dayAndMinute = dates({ ...DAY, ...MINUTE });
export const second = dates({ ...MINUTE, second: "2-digit" });
export const exactly = dates({ dateStyle: "medium", timeStyle: "long" });
export const moment = (at) => (day(at) === day(now()) ? second(at) : dayAndMinute(at));

export function duration(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  if (whole < 1) return "<1s";
  const parts = [
    [Math.floor(whole / 86400), "d"],
    [Math.floor(whole / 3600) % 24, "h"],
    [Math.floor(whole / 60) % 60, "m"],
    [whole % 60, "s"],
  ];
  const first = parts.findIndex(([count]) => count);
  return parts
    .slice(first, first + 2)
    .filter(([count]) => count)
    .map((part) => part.join(""))
    .join(" ");
}

export const secondsBetween = (start, end) =>
  ((end ? Date.parse(end) : now()) - Date.parse(start)) / 1000;

export function ago(at) {
  const seconds = secondsBetween(at);
  if (seconds < 60) return "just now";
  return seconds < 86400 ? `${duration(seconds).split(" ")[0]} ago` : dayAndMinute(at);
}

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 4);
  return `${number(bytes / 1024 ** power)} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

export const some = (names, most = 4) =>
  names.slice(0, most).join(", ") + (names.length > most ? ` and ${number(names.length - most)} more` : "");

export const pairs = (values) =>
  Object.entries(values)
    .map((pair) => pair.join("="))
    .join(", ");
