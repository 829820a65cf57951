
// The server is never told of the selected round. It goes into the address, for a link or a reload,
// and into the tab's storage, for a return from another page, and for Profile to open at its step.
const LAST_ROUND = "specviz/round";

function remember({ key, created, rounds }, round) {
  const address = new URL(location.href);
  address.searchParams.set("round", round + 1);
  history.replaceState(history.state, "", address);
  sessionStorage.setItem(LAST_ROUND, JSON.stringify([key, round]));
  sessionStorage.setItem("specviz/step", JSON.stringify([created, rounds[round]?.step]));
}

function firstRound(data) {
  const [key, round] = JSON.parse(sessionStorage.getItem(LAST_ROUND)) ?? [];
  return data.start_round ?? (key === data.key ? round : null);
}

// A link to a round of an answer that is still growing is followed once that round has come.
function followLink(root, { key, live, start_round: round }) {
  if (!live || round == null || root.linked === key || round > root.player.lastRound) return;
  root.linked = key;
  root.player.pick(round);
}

export default function ({ data, parentElement, setTriggerValue }) {
  const root = parentElement.querySelector(".player");
  const player = (root.player ??= new Player(root, (round) => {
    root.linked = player.data.key;
    remember(player.data, round);
  }));
  if (data.since) {
    if (player.extend(data)) followLink(root, data);
    else setTriggerValue("gap", true);
    return;
  }
  const fresh = data.key !== player.data?.key;
  const asked = fresh || data.start_round !== root.askedRound;
  const round = data.live || !asked ? null : fresh ? firstRound(data) : data.start_round;
  root.askedRound = data.start_round;
  player.update({ ...data, start_round: round });
  if (round != null) remember(player.data, player.round);
  followLink(root, data);
}
