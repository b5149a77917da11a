"""For users' own workers: the recorder and admission control. No pandas is imported here."""
