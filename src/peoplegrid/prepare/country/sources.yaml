# The open data of `peoplegrid init --country`. {ISO} and {iso} stand for the country's code in upper and lower case.

# A record for each level gives the address of its file, with the source and the licence, which differ between files.
boundaries:
  credit: "geoBoundaries (Runfola et al. 2020), CC BY 4.0. Source: {boundarySource}. Its licence: {boundaryLicense}."
  record: https://www.geoboundaries.org/api/current/gbOpen/{ISO}/ADM{level}/

layers:
  google:
    credit: WorldPop (Priyatikanto et al. 2025), from Google's Open Buildings Temporal data of 2023. CC BY 4.0.
    folder: &worldpop https://data.worldpop.org/GIS/Covariates/Global_2015_2030/{ISO}/
    files:
      count: buildings/gl_v2_5/T_0_5/count/{iso}_buildings_count_2023_glv2_5_t0_5_C_100m_v1.tif
      surface: buildings/gl_v2_5/T_0_5/surface/{iso}_buildings_surface_2023_glv2_5_t0_5_C_100m_v1.tif
      volume: buildings/gl_v2_5/T_0_5/volume/{iso}_buildings_volume_2023_glv2_5_t0_5_C_100m_v1.tif
  microsoft:
    credit: WorldPop (Woods et al. 2024, doi:10.5258/SOTON/WP00772), from Microsoft's building footprints. ODbL 1.0.
    folder: *worldpop
    files:
      count: buildings/ms/BCB/v1_1/{iso}_buildings_count_BCB_ms_100m_v1_1.tif
      surface: buildings/ms/BCB/v1_1/{iso}_buildings_total_area_BCB_ms_100m_v1_1.tif
  viirs:
    credit: WorldPop (Woods et al. 2024, doi:10.5258/SOTON/WP00772), from the VIIRS night lights of 2023. CC BY 4.0.
    folder: *worldpop
    files:
      lights: VIIRS/v1/nvf/{iso}_viirs_nvf_2023_100m_v1.tif
  openstreetmap:
    credit: WorldPop (Woods et al. 2024, doi:10.5258/SOTON/WP00772), from the work of OpenStreetMap's contributors. ODbL 1.0.
    folder: *worldpop
    files:
      road_distance: OSM/v1/{iso}_highway_dist_osm_2023_100m_v1.tif
  un:
    credit: United Nations, DESA, Population Division (2024), World Population Prospects 2024. CC BY 3.0 IGO.
    folder: https://population.un.org/wpp/assets/Excel%20Files/1_Indicator%20(Standard)/CSV_FILES/
    files:
      past_mortality: WPP2024_Life_Table_Abridged_Medium_1950-2023.csv.gz
      future_mortality: WPP2024_Life_Table_Abridged_Medium_2024-2100.csv.gz
      fertility: WPP2024_Fertility_by_Age5.csv.gz
