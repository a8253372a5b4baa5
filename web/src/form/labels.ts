const LABELS: Record<string, string> = {
  "optimizer.name": "Optimizer",
  "optimizer.lr": "Learning rate",
  "schedule.name": "Schedule",
  "model.name": "Network",
  "model.size": "Input size",
  "data.path": "Dataset",
  "data.val": "Validation share",
  "data.test": "Test share",
  "best.metric": "Best by",
  "resources.gpus": "GPUs",
  "resources.gpu_memory": "GPU memory",
  "resources.cpus": "CPU slots",
  "search.space": "Search space",
  clip_grad_norm: "Gradient clipping",
  ema: "Moving average",
  env: "Environment",
};

export function labelOf(key: string) {
  const words = key.replace(/.*\./, "").replaceAll("_", " ");
  return LABELS[key] ?? words.charAt(0).toUpperCase() + words.slice(1);
}
