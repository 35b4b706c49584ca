import "./header.js";
import "./controls.js";
import "./tiles.js";
import "./traces.js";
import "./channels.js";
import "./prediction.js";
import "./gate.js";
import "./log.js";
import "./queue.js";
import { connect } from "./socket.js";

connect();
