import os, random, time, pytest, json
from tests.lab import until

S = """
import os, sys, time, pickle, json, shutil, re
mode, resume = sys.argv[1], len(sys.argv) > 2
step, a, b = 0, 1, 1
def where(step): return f"out/checkpoint-{step}" if mode == "dirs" else "out"
if resume:
    d = where(max(int(n[11:]) for n in os.listdir("out"))) if mode == "dirs" else "out"
    step, a = pickle.load(open(d + "/model.pt", "rb"))[:2]
    b = a if mode == "one" else pickle.load(open(d + "/optim.pt", "rb"))[1]
print("from", step, flush=True)
def write(path, v):
    c = pickle.dumps(v + (bytes(20000),))
    with open(path, "wb") as f:
        f.write(c[:10000]); f.flush(); time.sleep(0.04); f.write(c[10000:])
while step < 60:
    step += 1; a = (a * 31 + step) % 100003; b = (b * 31 + step) % 100003
    time.sleep(0.12)
    os.makedirs(d := where(step), exist_ok=True)
    write(d + "/model.pt", (step, a)); time.sleep(0.03)
    if mode != "one": write(d + "/optim.pt", (step, b))
    if mode == "dirs": shutil.rmtree(where(step - 2), ignore_errors=True)
print("end", a, b)
"""


@pytest.mark.parametrize("mode", ["one", "two", "dirs"])
def test_kills(shared_lab, mode):
    lab = shared_lab
    lab.write("s.py", S)
    random.seed(1)
    run = lab.submit(command=f"python s.py {mode}", checkpoints="out", resume_args="--resume", max_restarts=50)
    for n in range(1, 8):
        d = lab.until(
            run,
            lambda r: (
                r["state"] not in ("queued", "running")
                or (r["attempts"] == n and r["pids"] and lab.client.logs(run).count("from ") >= n and r["checkpoint"])
            ),
        )
        if d["state"] != "running":
            break
        time.sleep(random.uniform(0.2, 0.7))
        try:
            os.kill(d["pids"][0], 9)
        except OSError:
            pass
    lab.ends(run)
    a = 1
    for s in range(1, 61):
        a = (a * 31 + s) % 100003
    log = lab.client.logs(run)
    print(
        "RESULT", mode, [l for l in log.splitlines() if l.startswith(("from", "end", "Trace"))], log.count("set-aside")
    )
    assert f"end {a} {a}" in log and "Traceback" not in log


def test_old(new_lab):
    from tests.stored_homes.test_stored_homes import lay_out

    lab = new_lab()
    lay_out(lab, "3249f8b")
    lab.start()
    c = lab.client
    c.drain(c.top()["machines"][0]["name"])
    made = []
    for r in c.ls():
        for call in (c.rerun, c.fork):
            try:
                q = call(r["id"])
                c.pause(q["id"])
                made.append((r, q))
                c.diff(r["id"], q["id"])
            except Exception as e:
                print("RESULT", r["name"], r["state"], call.__name__, type(e).__name__, str(e)[:110])
    for r in c.ls(states=["queued"]):
        c.pause(r["id"])
    c.undrain(c.top()["machines"][0]["name"])
    for r, q in made:
        if r["kind"] == "data" and r["state"] == "paused" and q["lineage"]["how"] == "fork":
            c.resume(q["id"])
            print("RESULT", lab.ends(q["id"])["step"], q["lineage"])
    assert "Traceback" not in lab.server_log


def test_easgd(shared_lab):
    lab = shared_lab
    lab.write(
        "t.py",
        "from tests.training.helpers import Line as L\nclass T(L): pass\n".replace(
            "from tests.training.helpers import Line as L",
            open("tests/training/helpers.py").read().split("def records")[0] + "L = Line",
        ),
    )
    p = lab.ends(lab.submit(trial="t.py:T", epochs=2, batch_size=2, parallel={"strategy": "easgd", "workers": 1}))["id"]
    f = lab.ends(lab.client.fork(p, epochs=4, **{"optimizer.lr": 0.05})["id"])
    print("RESULT", f["step"], lab.client.metrics(f["id"])["train/lr"]["value"], f["notices"])
