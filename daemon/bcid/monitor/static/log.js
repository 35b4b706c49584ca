// Rejections, selections, commands and changes of calibration, newest first.
import { timeOfDay } from "./clock.js";
import { byId, capital, html, show } from "./dom.js";
import { on } from "./socket.js";

const line = ({ time, kind, text, count }) =>
  html(
    "li",
    { class: kind === "rejected" ? "warn" : "" },
    html("span", { class: "muted" }, timeOfDay(time)),
    html("span", {}, html("b", {}, capital(kind) + (count > 1 ? ` ×${count}` : "")), ` ${text}`),
  );

on(["log"], ({ log }) => show(byId("log"), ...log.map(line)));
