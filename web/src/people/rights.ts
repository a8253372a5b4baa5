/** What to offer whoever is signed in. The server decides for itself what it allows. */
import { useQuery } from "@tanstack/react-query";
import { answer, api } from "../api/client";

export const useMe = () =>
  useQuery({ queryKey: ["me"], queryFn: () => answer(api.GET("/api/me")), meta: { follows: [] } });

export function useRights() {
  const me = useMe().data;
  const isAdmin = me?.role === "admin";
  const trains = me !== undefined && me.role !== "viewer";
  return {
    isAdmin,
    trains,
    runsCode: isAdmin || me?.role === "member",
    controls: ({ user }: { user: string }) => isAdmin || (trains && user === me.name),
  };
}
