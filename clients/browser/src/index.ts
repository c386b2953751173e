export { Butfor, ButforError, type Options } from "./client.js";
export type { ButforList } from "./element.js";
export type { Context, Item, List, ListRequest } from "./types.js";
