folders: [@LAB@/work]
