"""What a campaign orders from: catchments, subtotals, whole numbers, supplies and the workbook."""
