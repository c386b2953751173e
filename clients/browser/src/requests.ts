import type { ListRequest } from "./types.js";

/** For the page after these items. A reranked list keeps even its excluded candidates, so they are taken out too. */
export function without(request: ListRequest, shown: string[]): ListRequest {
  const candidates = request.candidates?.filter((id) => !shown.includes(id));
  return { ...request, candidates, exclude: [...(request.exclude ?? []), ...shown] };
}
