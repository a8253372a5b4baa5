"""The colours of charts, in reports and in the web UI. Each holds its own on both a light and a dark panel."""

PALETTE = (
    *("#e8670f", "#3b82f6", "#12a58c", "#a05cf0", "#e3478b"),
    *("#b99406", "#1aa5d4", "#6b9f16", "#e04444", "#7d8798"),
)
